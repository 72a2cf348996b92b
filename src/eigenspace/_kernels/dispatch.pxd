from eigenspace._kernels.tiles cimport es_tiles


cdef const es_tiles *current_tiles() noexcept nogil
