# What Cython has no words for.

cdef extern from *:
    """
    #define LESSER(a, b) ((a) < (b) ? (a) : (b))
    #define GREATER(a, b) ((a) > (b) ? (a) : (b))

    #if defined(__GNUC__)
    #define PREFETCH(address) __builtin_prefetch(address)
    #define BIT_LENGTH(number) (64 - __builtin_clzll((number) | 1) - !(number))
    #define LOWEST_BIT(number) __builtin_ctzll(number)
    #else
    #define PREFETCH(address)
    static int BIT_LENGTH(unsigned long long number) {
        int length = 0;
        for (; number; number >>= 1) length++;
        return length;
    }
    #define LOWEST_BIT(number) (BIT_LENGTH((number) & (0 - (number))) - 1)
    #endif

    #if defined(__GNUC__)
    typedef double four_doubles __attribute__((vector_size(32), aligned(8), may_alias));
    #define ADD_PRODUCTS(sums, a, b) \\
        (*(four_doubles*)(sums) += *(const four_doubles*)(a) * *(const four_doubles*)(b))
    #else
    #define ADD_PRODUCTS(sums, a, b) for (int n = 0; n < 4; n++) (sums)[n] += (a)[n] * (b)[n]
    #endif

    #if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define LITTLE_END_FIRST(number) __builtin_bswap64(number)
    #else
    #define LITTLE_END_FIRST(number) (number)
    #endif

    #if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__) && defined(__GLIBC__)
    #define WIDE __attribute__((target_clones("avx2", "default")))
    #else
    #define WIDE
    #endif
    """
    # In this very form they become single instructions.
    double LESSER(double, double) nogil
    double GREATER(double, double) nogil

    void PREFETCH(const void* address) nogil
    void ADD_PRODUCTS(double* sums, const double* a, const double* b) nogil  # four of each
    int BIT_LENGTH(uint64_t number) nogil
    int LOWEST_BIT(uint64_t number) nogil  # its place, in a number that is not 0
    uint64_t LITTLE_END_FIRST(uint64_t number) nogil

    # A function that returns this is also compiled for AVX2, which is used where the processor has
    # it. Both versions do the same operations in the same order, so their results are equal.
    ctypedef void wide_void "WIDE void"
