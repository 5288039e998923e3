# shellcheck shell=sh
# Prints whether this server's own API is ready, which it is only while etcd has its quorum.

is_ready() {
    tls=$ONEKS_DATA_DIR/server/tls
    curl --fail --silent --noproxy '*' --max-time 10 --output /dev/null --cacert "$tls/server-ca.crt" \
        --cert "$tls/client-admin.crt" --key "$tls/client-admin.key" --url https://127.0.0.1:6443/readyz
}

main() {
    await "is waiting for contextualisation to end" is_contextualised
    # A server that has just started is given some time.
    if (await "" is_ready) 2>/dev/null; then
        echo ready
    fi
}
