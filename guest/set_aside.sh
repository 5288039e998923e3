# shellcheck shell=sh
# Stops a server whose etcd has lost its quorum, so that it can join a restored one. Its data is kept beside.

main() {
    now "is stopping RKE2"
    systemctl disable --now rke2-server.service
    rke2-killall.sh >/dev/null 2>&1 || true # etcd outlives the unit.
    if [ -d "$ONEKS_DATA_DIR/server/db/etcd" ]; then
        mv "$ONEKS_DATA_DIR/server/db/etcd" "$ONEKS_DATA_DIR/server/db/etcd-before-restore-$(date +%s)"
    fi
}
