# shellcheck shell=sh
# Makes and prints a one-time pad, under which the next command's secrets arrive. See unseal in common.sh.

main() {
    umask 077
    mkdir -p "$ONEKS_RUN_DIR"
    if [ ! -s "$ONEKS_RUN_DIR/pad-$ONEKS_PAD" ]; then
        head -c "$ONEKS_BYTES" /dev/urandom | base64 | tr -d '\n' >"$ONEKS_RUN_DIR/pad.$$"
        mv "$ONEKS_RUN_DIR/pad.$$" "$ONEKS_RUN_DIR/pad-$ONEKS_PAD"
    fi
    cat "$ONEKS_RUN_DIR/pad-$ONEKS_PAD"
}
