# shellcheck shell=sh
# Runs on a router. Once it has taken its context, it prints whether it is `serving` or on `standby`.
# With ONEKS_BACK_ENDS it also changes those: see back_ends.sh.

has_taken_its_context() {
    is_contextualised || return 1
    applied=$ONEKS_ROOT/run/one-context/context.sh.network
    [ -z "$ONEKS_REVISION" ] || [ ! -e "$applied" ] || grep -q -F "$ONEKS_REVISION" "$applied" || return 1
    is_contextualised # It may have begun on the new context just now.
}

holds_the_address() {
    ip -o address show | grep -q -F " $ONEKS_ADDRESS/"
}

listens() {
    sockets=$(ss -l -t -u -n)
    for port in $ONEKS_PORTS; do
        printf '%s\n' "$sockets" | grep -q -F ":$port " || return 1
    done
}

# Keepalived gives the address up whenever the context changes, and the services start once it is back.
has_settled() {
    if holds_the_address; then
        role=serving
        listens
    else
        role=standby
    fi
}

# Without this, a request fails while a node's port is closed and the check has not yet noticed, as when the ingress
# controller is updated. HAProxy reads the file at its next start, after the appliance's defaults and before its servers.
# A second `defaults` inherits nothing, so it repeats the appliance's values.
retry_on_other_nodes() {
    file=$ONEKS_ROOT/etc/haproxy/oneks.cfg
    if [ ! -e "$file" ]; then
        mkdir -p "${file%/*}"
        printf '%s\n' defaults 'log global' 'retries 3' 'maxconn 2000' 'timeout connect 5s' 'timeout client 120s' \
            'timeout server 120s' 'option redispatch 1' >"$file.new"
        mv "$file.new" "$file"
    fi
}

main() {
    await "is taking its context" has_taken_its_context
    status=$(cat "$ONEKS_ROOT/etc/one-appliance/status" 2>/dev/null || echo bootstrap_success)
    if [ "$status" != bootstrap_success ]; then
        fail "Its scripts stopped at $status. Look in /var/log/one-appliance, and at the values in its context."
    fi
    retry_on_other_nodes
    [ -z "$ONEKS_CONTEXT" ] || keep_back_ends
    await "is starting HAProxy and DNS" has_settled
    if [ -n "$ONEKS_BACK_ENDS" ] && [ "$role" = serving ]; then
        set_back_ends
    fi
    echo "$role"
}
