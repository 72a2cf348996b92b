/* Stands in for Microsoft's header, so that clang-cl can compile the tiles on Linux. */
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

double ceil(double), fabs(double), floor(double), rint(double), sqrt(double);
double fmax(double, double), fmin(double, double);
float ceilf(float), fabsf(float), floorf(float), rintf(float), sqrtf(float);
float fmaxf(float, float), fminf(float, float);
