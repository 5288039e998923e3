# shellcheck shell=sh
# Makes and prints a one-time pad, under which the next command's secrets arrive. See unseal in common.sh.

main() {
    mkdir -p "$state_dir"
    umask 077
    if [ ! -s "$state_dir/pad-$ONEKS_PAD" ]; then
        head -c "$ONEKS_BYTES" /dev/urandom | base64 | tr -d '\n' >"$state_dir/pad.$$"
        mv "$state_dir/pad.$$" "$state_dir/pad-$ONEKS_PAD"
    fi
    cat "$state_dir/pad-$ONEKS_PAD"
}
