# shellcheck shell=sh
# Sent ahead of a script that may take long. `detach` starts it in the background, and `follow` asks how it does.

JOB_DIR=$ONEKS_RUN_DIR/job-$ONEKS_JOB

# now PHRASE. The controller shows it, and takes a new one for progress.
now() {
    printf '%s\n' "$1" >"$ONEKS_RUN_DIR/progress"
}

work() {
    # The guest agent waits until nothing has the command's own output open.
    exec </dev/null >"$JOB_DIR/output" 2>"$JOB_DIR/errors"
    # The job of a run that was cut off may still be at work.
    exec 9>"$ONEKS_RUN_DIR/lock"
    flock 9
    now "is waiting for contextualisation to end"
    until is_contextualised; do
        sleep 1
    done
    set +e
    # What `main` leaves running must not hold the locks.
    (
        set -e
        umask 022
        main
    ) 8>&- 9>&-
    echo $? >"$JOB_DIR/status"
}

detach() {
    umask 077
    mkdir -p "$JOB_DIR"
    # A command whose result was lost is sent again.
    if [ ! -e "$JOB_DIR/alive" ]; then
        exec 8>"$JOB_DIR/alive"
        flock 8
        work &
        exec 8>&-
    fi
    follow
}

follow() {
    [ -e "$JOB_DIR/alive" ] || start_again
    if ! flock -w "$ONEKS_WAIT" "$JOB_DIR/alive" true; then
        size=$(du -sk "$ONEKS_STATE_DIR/download" 2>/dev/null | cut -f 1)
        not_yet "$(cat "$ONEKS_RUN_DIR/progress" 2>/dev/null)${size:+ ($size kB so far)}"
    fi
    [ -s "$JOB_DIR/status" ] || start_again
    tail -c 400 "$JOB_DIR/output"
    tail -c 1400 "$JOB_DIR/errors" >&2
    exit "$(cat "$JOB_DIR/status")"
}
