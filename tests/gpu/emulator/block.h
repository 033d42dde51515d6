// Just enough of CUDA to run tiles.cu, unchanged, on the CPU. The threads of a block are fibres: each runs until its
// next barrier, and then the next one does. So a missing barrier gives wrong results, as it may on a GPU.
#include <math.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define asm(...) y = exp2f(x), y = y < 0x1p-126f ? 0 : y  // its one instruction: 2^x, with tiny results flushed to zero

constexpr int THREADS = 256;
static struct { unsigned x, y; } threadIdx, blockIdx;
inline int min(int a, int b) { return a < b ? a : b; }

static void *scheduler[5], *fibres[THREADS][5];
static void (*kernel_call)(void**), **kernel_arguments;
static int ended;

__attribute__((noipa)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noipa)) static void swap(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }
inline void __syncthreads() { swap(fibres[threadIdx.x], scheduler); }

inline double __shfl_xor_sync(unsigned, double value, int lanes) {
    static double values[2][THREADS];  // used in turn, so that one barrier is enough
    static int turns[THREADS];
    double* own = values[turns[threadIdx.x] ^= 1];
    own[threadIdx.x] = value;
    __syncthreads();
    return own[threadIdx.x ^ lanes];
}

static void fibre() {
    for (;; ended++) {
        __syncthreads();
        kernel_call(kernel_arguments);
    }
}

__attribute__((noipa)) static void start(ucontext_t* context) { if (!__builtin_setjmp(scheduler)) setcontext(context); }

// Returns false if some threads of a block end while others wait at a barrier.
static bool launch(void (*call)(void**), void** arguments, unsigned down, unsigned across) {
    static char stacks[THREADS][32 * 1024 + 64];
    static ucontext_t context;
    for (threadIdx.x = 0; threadIdx.x < THREADS && !fibres[threadIdx.x][1]; threadIdx.x++) {
        getcontext(&context);
        context.uc_stack.ss_sp = stacks[threadIdx.x], context.uc_stack.ss_size = sizeof stacks[0];
        makecontext(&context, fibre, 0);
        start(&context);
    }
    kernel_call = call, kernel_arguments = arguments;
    for (blockIdx.y = 0; blockIdx.y < across; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < down; blockIdx.x++) {
            for (ended = 0; !ended;)
                for (threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++) swap(scheduler, fibres[threadIdx.x]);
            if (ended != THREADS) return false;
        }
    return true;
}

// As in CUDA, a launch gets a pointer to each argument, which is read as the type that the kernel declares.
template <unsigned... At> struct Places {};
template <class... Types, unsigned... At> void call(void (*kernel)(Types...), void** arguments, Places<At...>) {
    kernel(*(Types*)arguments[At]...);
}
template <class... Types> void call(void (*kernel)(Types...), void** arguments) {
    call(kernel, arguments, Places<__integer_pack(sizeof...(Types))...>());
}

// The kernel's parameters, as NumPy's letters for their types. Each follows a * if it is a pointer, and else a space.
template <class Type> constexpr char letter = '?';
template <> constexpr char letter<int> = 'i';
template <> constexpr char letter<long long> = 'q';
template <> constexpr char letter<float> = 'f';
template <> constexpr char letter<double> = 'd';
template <class Type> constexpr char letter<const Type> = letter<Type>;
template <class Type> void describe(char*& to, Type) { *to++ = ' ', *to++ = letter<Type>; }
template <class Type> void describe(char*& to, Type*) { *to++ = '*', *to++ = letter<Type>; }
template <class... Types> void describe_all(char* to, void (*)(Types...)) { (describe(to, Types()), ...); }

#define EXPORT(name)                                                                           \
    extern "C" void describe_##name(char* to) { describe_all(to, name); }                      \
    extern "C" int launch_##name(void** arguments, unsigned down, unsigned across) {           \
        return launch([](void** given) { call(name, given); }, arguments, down, across);       \
    }
