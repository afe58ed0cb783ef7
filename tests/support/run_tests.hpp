// The part of a test program's main that lies between starting MPI and ending it.
#pragma once

namespace cumpi::test {

// MPI_THREAD_MULTIPLE if the command line has --thread-multiple, else MPI_THREAD_SINGLE.
int wanted_thread_level(int argc, char** argv);

// Runs the Catch2 tests, in one order and with one seed on all ranks. Every rank gets the same exit status: 0, 1 if
// any rank failed, or 77 if everything was skipped. With several ranks, the first test case that fails ends the job.
int run_tests(int argc, char** argv);

}  // namespace cumpi::test
