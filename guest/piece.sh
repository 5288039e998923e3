# shellcheck shell=sh
# Keeps one piece of an archive that is too large for one command. See files.sh.

main() {
    umask 077
    printf %s "$ONEKS_PIECE" >"$ONEKS_RUN_DIR/piece-$ONEKS_JOB-$ONEKS_NUMBER"
}
