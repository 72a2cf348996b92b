from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int16_t, uint32_t

from eigenspace._kernels.operand cimport Pins
from eigenspace._kernels.ranking cimport Points

cdef enum:
    MOST_LEVELS = 8  # 16⁸ leaves hold more points than a uint32 counts


# See neighbors/_index/_margins.py.
cdef struct Margins:
    double stretch, sketch, box, wide, products, floor


# A whole row as a code times `step`: its squared norm, and how far it is from the row.
cdef struct Wide:
    double norm
    float step, error


# What a query needs beside its codes.
cdef struct Query:
    double length  # of the centred row
    double norm    # squared, of the sketch
    float step
    bint blind     # too far out for float32, so nothing is filtered
    Wide wide


cdef class Sketches:
    cdef Pins pins
    cdef Points points
    cdef Margins margins
    cdef const double *origin
    cdef double unit
    cdef ptrdiff_t count, slots, head, stages, box_axes, levels
    cdef ptrdiff_t coded, padded        # values in a sketch's code, and in a wide code
    cdef const uint32_t *order          # the row in each slot; NULL when they are the same
    cdef int16_t *heads
    cdef int16_t *codes                 # [stage][slot][ES_STAGE]
    cdef float *steps
    cdef float *norms
    cdef float *tails                   # [stage][slot], before each stage, then zeros
    cdef int8_t *coarse                 # [slot][padded]; NULL when a sketch holds a whole row
    cdef Wide *wides
    cdef const float *boxes[MOST_LEVELS]  # [node][box_axes][2][ES_FAN]; level 0 is over leaves
    cdef ptrdiff_t children[MOST_LEVELS]  # of all the nodes of a level together


cdef class Probes:
    cdef Pins pins
    cdef Sketches sketches
    cdef Query *queries
    cdef int16_t *codes
    cdef int16_t *wide_codes
    cdef float *tails
    cdef float *places  # [query][box_axes]
    cdef uint32_t *homes
