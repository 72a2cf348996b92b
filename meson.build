project('eigenspace', 'c', 'cython', meson_version: '>=1.3', default_options: ['c_std=gnu11'])

py = import('python').find_installation(pure: false)

# clang-cl takes GCC's flags only behind this prefix.
gcc_flag = meson.get_compiler('c').get_id() == 'clang-cl' ? '/clang:' : ''

# Exact distances must round each product, so only the tiles' explicit multiply-adds are fused.
add_project_arguments(gcc_flag + '-ffp-contract=off', gcc_flag + '-fno-math-errno', language: 'c')

subdir('src/eigenspace/_kernels')

install_subdir(
  'src/eigenspace',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
)
