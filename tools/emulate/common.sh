# Shared by the scripts of this folder, which count what one training step does under qemu.
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
gcc -O2 -shared -fPIC -o "$work/count.so" "$here/count.c"

# build GOARCH makes $work/GOARCH, which takes a model and a batch size.
build() { CGO_ENABLED=0 GOARCH=$1 go build -C "$here" -trimpath -o "$work/$1" ./step; }
