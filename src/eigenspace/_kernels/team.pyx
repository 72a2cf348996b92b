"""Threads that share many short steps within one kernel call.

A step takes microseconds, too few for a lock, so helpers wait for their parts by spinning. The
leader takes any part that nobody has, and never waits for a helper that is not at work.
"""

from libc.stddef cimport ptrdiff_t


cdef extern from * nogil:
    """
    #ifdef __x86_64__
    #define es_relax() __asm__ volatile("pause")
    #elif defined(__aarch64__)
    #define es_relax() __asm__ volatile("isb")
    #else
    #define es_relax() ((void)0)
    #endif
    #define es_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define es_publish(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
    """
    void relax "es_relax"()
    int read "es_read"(const int *)
    void publish "es_publish"(int *, int)
    bint swap_if "__sync_bool_compare_and_swap"(int *, int, int)
    int take_ticket "__sync_fetch_and_add"(int *, int)

cdef enum:
    IDLE, OFFERED, TAKEN, CLOSED

cdef enum:
    # Turns, a millisecond or a few, after which a helper takes the leader to have lost its core.
    PATIENCE = 100000


cdef class Team:
    """A subclass sets `threads`, to at most MOST_SLOTS, and has `lead` and `work`."""

    def start_round(self):
        """Once every call of `run` has returned, let more begin."""
        cdef ptrdiff_t i
        self.arrivals = 0
        for i in range(self.threads):
            self.slots[i].state = IDLE

    def run(self):
        """The first call does a round. Others may help, and change no bit of it."""
        cdef int ticket = take_ticket(&self.arrivals, 1)
        with nogil:
            if ticket == 0:
                self.lead()
                self.dismiss(0)
            elif ticket < self.threads:
                self.assist(ticket)

    cdef void lead(self) noexcept nogil:
        """Do a round, with a call of `share` for each step."""

    cdef void work(self, ptrdiff_t part) noexcept nogil:
        """Do one part of the present step."""

    cdef void share(self, ptrdiff_t parts) noexcept nogil:
        """Have `work` called on so many parts, at most MOST_SLOTS, and wait for them all."""
        cdef ptrdiff_t i
        publish(&self.offered, parts)
        for i in range(parts - 1, -1, -1):  # a helper watches its first
            publish(&self.slots[i].state, OFFERED)
        self.take_parts(0)
        for i in range(parts):
            while read(&self.slots[i].state) != IDLE:
                relax()

    cdef void dismiss(self, ptrdiff_t first) noexcept nogil:
        """Send home the helpers from this one on, for the rest of the round."""
        cdef ptrdiff_t i
        for i in range(first, self.threads):
            publish(&self.slots[i].state, CLOSED)

    cdef void assist(self, ptrdiff_t own) noexcept nogil:
        cdef ptrdiff_t turns = 0
        cdef int state = IDLE
        while turns < PATIENCE + self.patience and state != CLOSED:
            state = read(&self.slots[own].state)
            turns += 1
            if state == OFFERED:
                self.take_parts(own)
                turns = 0
            relax()

    cdef void take_parts(self, ptrdiff_t own) noexcept nogil:
        """Its own first, whose data may still be in its cache, and then any from the end."""
        cdef ptrdiff_t parts = read(&self.offered), part = own
        while part < parts:
            self.take(part)
            part += self.threads
        for part in range(parts - 1, -1, -1):
            self.take(part)

    cdef void take(self, ptrdiff_t part) noexcept nogil:
        """Do the part, unless it is not on offer."""
        cdef int *state = &self.slots[part].state
        if read(state) == OFFERED and swap_if(state, OFFERED, TAKEN):
            self.work(part)
            publish(state, IDLE)
