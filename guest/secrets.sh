# shellcheck shell=sh
# Prints a server's kubeconfig and tokens, each as a name and one line of base64.

# show NAME FILE
show() {
    if [ -s "$2" ]; then
        printf '%s %s\n' "$1" "$(base64 <"$2" | tr -d '\n')"
    fi
}

main() {
    show kubeconfig "$config_dir/rke2.yaml"
    show server_token "$data_dir/server/token"
    show agent_token "$data_dir/server/agent-token"
    show agent_secret "$config_dir/agent-token"
}
