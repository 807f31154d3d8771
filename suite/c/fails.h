/* Checks that a call fails with a class, and with a message that has certain words. Include check.h first. */
#define FAILS(call, class, words) fails(call, class, words, __FILE__, __LINE__)

/* A check that does not hold is counted, so that one run shows them all. */
static int failures;

static inline void fails(int code, int class, const char *words, const char *file, int line) {
    char message[MPI_MAX_ERROR_STRING];
    int length;

    MPI_Error_string(code, message, &length);
    if (class_of(code) == class && strstr(message, words) && length == (int)strlen(message))
        return;
    fprintf(stderr, "%s:%d: rank %d: wanted class %d with \"%s\", got class %d: %s\n", file, line, rank, class,
            words, class_of(code), message);
    failures++;
}
