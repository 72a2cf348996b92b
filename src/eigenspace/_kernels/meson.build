subdir('simd')

directives = ['boundscheck=False', 'wraparound=False', 'cdivision=True', 'auto_pickle=False']

pca = ['covariance', 'triangles', 'projection', 'gaps', 'thin', 'sparse']
pca += ['cholesky', 'tridiagonal', 'reflections', 'directions', 'lanczos']
search = ['rows', 'ranking', 'split', 'rerank', 'scan', 'cells', 'sieve', 'walk']
search += ['postings', 'maxscore', 'texts', 'bisection']
search += ['kdtree_build', 'kdtree_sort', 'kdtree', 'pair_runs']
folders = {
  '.': ['dispatch', 'operand', 'team'],
  'pca': pca,
  'search': search,
}

foreach folder, modules : folders
  package = folder == '.' ? 'eigenspace/_kernels' : 'eigenspace/_kernels' / folder
  foreach name : modules
    py.extension_module(
      name,
      folder / name + '.pyx',
      cython_args: ['-3', '--directive', ','.join(directives)],
      include_directories: 'simd',
      link_with: name == 'dispatch' ? tiles : [],
      limited_api: '3.11',
      subdir: package,
      install: true,
    )
    py.install_sources(folder / name + '.pyi', subdir: package)
  endforeach
  py.install_sources(folder / '__init__.py', subdir: package)
endforeach
