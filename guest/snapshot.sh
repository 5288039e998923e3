# shellcheck shell=sh
# Saves etcd where RKE2's configuration says: on the server's disk, and in S3 if that is set up.

main() {
    output=$(rke2 etcd-snapshot save --name oneks-upgrade 2>&1) || fail "$(printf '%s\n' "$output" | tail -n 15)"
}
