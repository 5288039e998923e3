# shellcheck shell=sh
# Makes and prints a one-time pad, under which the next command's secrets arrive. See unseal in common.sh.

main() {
    mkdir -p "$ONEKS_STATE_DIR"
    umask 077
    if [ ! -s "$ONEKS_STATE_DIR/pad-$ONEKS_PAD" ]; then
        head -c "$ONEKS_BYTES" /dev/urandom | base64 | tr -d '\n' >"$ONEKS_STATE_DIR/pad.$$"
        mv "$ONEKS_STATE_DIR/pad.$$" "$ONEKS_STATE_DIR/pad-$ONEKS_PAD"
    fi
    cat "$ONEKS_STATE_DIR/pad-$ONEKS_PAD"
}
