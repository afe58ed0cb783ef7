# shellcheck shell=bash
# Configures and builds this checkout under build/. Sourced by ./dev and .ci/run, which set $root.

# shellcheck source=scripts/dependencies.sh
source "$root/scripts/dependencies.sh"

jobs=${CUMPI_JOBS:-$(nproc)}

# Finds the tools, MPI and CUDA, and sets $build to the folder for that combination.
prepare() {
  need_build_tools
  need_mpi
  find_cuda
  [[ -z $cuda_root ]] || need_nccl
  build=$root/build/$mpi_name
  [[ -n $cuda_root ]] || build+=-host-only
  build=${CUMPI_BUILD_DIR:-$build}
  mkdir -p "$build"
  build=$(realpath "$build")
}

# One command at a time changes a build folder. Programs run outside the lock.
locked() { (flock 9 && "$@" 9>&-) 9>"$build/lock"; }

# configure_parts PART...: switches on simulator, programs (the examples and benchmarks) or tests. A part stays on
# once it is, so that commands share one build folder.
configure_parts() {
  local part options=()
  for part; do
    case $part in
      simulator) options+=(-DCUMPI_BUILD_SIMULATOR=ON) ;;
      programs) need_libraries benchmarks && options+=(-DCUMPI_BUILD_{EXAMPLES,BENCHMARKS}=ON) ;;
      tests) need_libraries tests && options+=(-DBUILD_TESTING=ON -DCUMPI_BUILD_PRELOAD=ON) ;;
    esac
  done
  [[ -z ${library_prefix:-} ]] || options+=("-DCMAKE_PREFIX_PATH=$library_prefix")
  local extra
  read -ra extra <<<"${CUMPI_CMAKE_OPTIONS:-}"
  locked configure_unless_done "${options[@]}" "${extra[@]}"
}

configure_unless_done() {
  local toolchain=("-DMPI_CXX_COMPILER=$mpi_compiler" "-DMPIEXEC_EXECUTABLE=$mpi_launcher")
  if [[ -n $cuda_root ]]; then
    toolchain+=("-DCUDAToolkit_ROOT=$cuda_root" "-DNCCL_ROOT=$nccl_root")
  else
    toolchain+=(-DCUMPI_HOST_ONLY=ON)
  fi
  # CMake cannot change the MPI, the compiler or the source folder of an existing build.
  local identity="$root ${CXX:-} ${toolchain[*]} $(realpath "$mpi_compiler")"
  if ! grep -Fqsx -- "$identity" "$build/configured"; then
    rm -rf "$build/CMakeCache.txt" "$build/CMakeFiles"
    echo "$identity" >"$build/configured"
    [[ -n $cuda_root ]] || say "building for host memory alone, without CUDA"
  fi
  local option changed=0
  for option; do grep -Fqx -- "$option" "$build/configured" || changed=1; done
  ((changed)) || [[ ! -e $build/build.ninja ]] || return 0

  quietly cmake -S "$root" -B "$build" -G Ninja --no-warn-unused-cli "${toolchain[@]}" "$@" || return
  for option; do
    sed -i "/^${option%%=*}=/d" "$build/configured"
    echo "$option" >>"$build/configured"
  done
}

# Builds targets. A terminal sees the progress; otherwise nothing is printed unless the build fails.
build_targets() {
  local ninja=(ninja -C "$build" -j "$jobs" "$@")
  if [[ -t 2 ]] && [[ $(locked "${ninja[@]}" -n -d explain 2>&1) == *' is dirty'* ]]; then
    locked "${ninja[@]}" >&2 </dev/null
  else
    locked quietly ninja_without_progress "${ninja[@]}"
  fi
}

ninja_without_progress() { NINJA_STATUS='[progress] ' "$@" | grep -v -e '^\[progress\] ' -e '^ninja: Entering' >&2; return "${PIPESTATUS[0]}"; }

launch() { "$root/scripts/launch" "$build" "$@"; }
