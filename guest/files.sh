# shellcheck shell=sh
# Sent ahead of a script that is given files. They are one archive, whose last piece is in ONEKS_PIECE.

# unpack_files. They are then in the folder $FILES_DIR.
unpack_files() {
    FILES_DIR=$ONEKS_RUN_DIR/files-$ONEKS_JOB
    rm -rf "$FILES_DIR"
    mkdir -p "$FILES_DIR/manifests"
    chmod 700 "$FILES_DIR"
    [ "$ONEKS_EARLIER_PIECES" = 0 ] || [ -e "$ONEKS_RUN_DIR/piece-$ONEKS_JOB-0000" ] || start_again
    {
        [ "$ONEKS_EARLIER_PIECES" = 0 ] || cat "$ONEKS_RUN_DIR/piece-$ONEKS_JOB"-*
        printf %s "$ONEKS_PIECE"
    } | base64 -d | tar -xzmof - -C "$FILES_DIR"
}

# RKE2 reads this folder at any moment, and removes the objects that a file has lost. So no file is ever half there.
place_manifests() {
    folder=$ONEKS_DATA_DIR/server/manifests
    for file in "$folder/oneks"/*; do
        [ -e "$FILES_DIR/manifests/${file##*/}" ] || rm -f "$file"
    done
    for file in "$FILES_DIR/manifests"/*; do
        if [ -e "$file" ]; then
            mkdir -p "$folder/oneks"
            cp "$file" "$folder/oneks/.new"
            mv "$folder/oneks/.new" "$folder/oneks/${file##*/}"
        fi
    done
}
