from libc.stddef cimport ptrdiff_t

cdef enum:
    MOST_SLOTS = 128


cdef struct Slot:
    int state
    char apart[128]  # keeps the next off this one's cache lines


cdef class Team:
    cdef readonly ptrdiff_t threads  # that are worth calling `run` on
    cdef ptrdiff_t patience  # the turns that a helper waits beyond the usual, as parts are long
    cdef int arrivals, offered
    cdef Slot slots[MOST_SLOTS]

    cdef void lead(self) noexcept nogil
    cdef void work(self, ptrdiff_t part) noexcept nogil
    cdef void share(self, ptrdiff_t parts) noexcept nogil
    cdef void dismiss(self, ptrdiff_t first) noexcept nogil
    cdef void assist(self, ptrdiff_t own) noexcept nogil
    cdef void take_parts(self, ptrdiff_t own) noexcept nogil
    cdef void take(self, ptrdiff_t part) noexcept nogil
