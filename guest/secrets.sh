# shellcheck shell=sh
# Prints a server's kubeconfig and tokens, each as a name and one line of base64.

# show NAME FILE
show() {
    if [ -s "$2" ]; then
        printf '%s %s\n' "$1" "$(base64 <"$2" | tr -d '\n')"
    fi
}

main() {
    show kubeconfig "$ONEKS_CONFIG_DIR/rke2.yaml"
    show server_token "$ONEKS_DATA_DIR/server/token"
    show agent_token "$ONEKS_DATA_DIR/server/agent-token"
    show agent_secret "$ONEKS_CONFIG_DIR/agent-token"
}
