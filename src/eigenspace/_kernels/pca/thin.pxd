from eigenspace._kernels.tiles cimport es_real_tiles, es_thin


cdef void combine(const es_real_tiles *real, es_thin job) noexcept nogil
