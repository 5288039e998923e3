# shellcheck shell=sh
# Removes what a finished job kept. As the VM's last command, it also takes the place of one that held a secret.

main() {
    rm -rf "$ONEKS_RUN_DIR"/*-"$ONEKS_JOB"*
}
