# Sourced by the scripts beside it, after they set $target. They need Debian on x86-64, and micromamba.
# Everything is unpacked under $TIR_CROSS. Nothing is installed in the system.
set -euo pipefail
shopt -s nullglob
cache=${TIR_CROSS:-$HOME/.cache/tir-cross}
version=$(rustc -V | cut -d' ' -f2)
root=$cache/$target/root
sysroot=$cache/$target/rust-$version
rustlib=$sysroot/lib/rustlib/$target/lib
library=$cache/src-$version/lib/rustlib/src/rust/library
export PATH=$root/usr/bin:$PATH
export LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Unpacks these Debian packages under $root, with those that they need and the system lacks.
unpack() {
  [ -e "$root/done" ] && return
  mkdir -p "$root/debs/partial"
  apt-get -qq update
  apt-get -qq install --download-only --no-install-recommends -o Debug::NoLocking=1 \
    -o APT::Sandbox::User=root -o Dir::Cache::archives="$root/debs" "$@"
  find "$root/debs" -name '*.deb' -exec dpkg -x {} "$root" \;
  rm -r "$root/debs"
  touch "$root/done"
}

# build_std build|check: makes the standard library for $target from the source of this compiler, so that rustup is not needed.
build_std() {
  [ -e "$sysroot/done" ] && return
  [ -d "$library" ] || micromamba create -qy -r "$cache/mamba" -p "$cache/src-$version" -c conda-forge --no-deps "rust-src=$version"
  sed -i '/^crate-type/s/"dylib", //' "$library/std/Cargo.toml"
  RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zforce-unstable-if-unmarked -Cdebuginfo=0 -Copt-level=1 --cap-lints=allow" \
    cargo "$1" -q --release --locked --manifest-path "$library/sysroot/Cargo.toml" \
    --features backtrace,panic-unwind --target "$target" --target-dir "$sysroot/build"
  mkdir -p "$rustlib"
  cp "$sysroot/build/$target"/release/deps/*.r{lib,meta} "$rustlib"
  rm -r "$sysroot/build"
  touch "$sysroot/done"
}

# use_tools COMPILER ARCHIVER RUNNER [FLAGS]
use_tools() {
  local name=${target//-/_}
  export "CC_$name=$1" "AR_$name=$2" "CARGO_TARGET_${name^^}_LINKER=$1" "CARGO_TARGET_${name^^}_RUNNER=$3"
  export "CARGO_TARGET_${name^^}_RUSTFLAGS=--sysroot=$sysroot ${4:-}" CARGO_BUILD_TARGET=$target
}
