/* Arrays of ints for the C and C++ test programs: on the GPU where there is one, and large enough for NCCL. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define INTS 100000
#define EXPECT(condition) expect((condition) ? 1 : 0, #condition, __FILE__, __LINE__)

void expect(int holds, const char* text, const char* file, int line);
int count_gpus(void);
void use_gpu_of(int rank);
int* make_ints(int value);
int all_are(const int* values, int value);
void free_ints(int* values);

#ifdef __cplusplus
}
#endif
