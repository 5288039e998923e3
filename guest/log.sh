# shellcheck shell=sh
# Prints the end of a service's log, or of a file. A command's output must fit in one datagram.

main() {
    if [ -n "$ONEKS_UNIT" ]; then
        journalctl --no-pager --output cat --lines 15 --unit "$ONEKS_UNIT"
    else
        tail -n 15 "$ONEKS_ROOT$ONEKS_FILE"
    fi | cut -c 1-400
}
