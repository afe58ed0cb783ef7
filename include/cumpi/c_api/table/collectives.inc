// Each row gives a collective's blocking, non-blocking and persistent forms. The persistent ones are MPI's own.

#if CUMPI_HAS_MPI_4_CALLS
#define CUMPI_PERSISTENT(Name, buffers, parameters, arguments)                                                   \
  CUMPI_COUNTED(Name##_init, of_comm(comm),                                                                      \
                (CUMPI_LIST parameters, MPI_Comm comm, MPI_Info info, MPI_Request * request), fence(call, comm), \
                host_only(call, CUMPI_LIST buffers), native(CUMPI_LIST arguments, comm, info, request))
#else
#define CUMPI_PERSISTENT(...)
#endif

#define CUMPI_FORMS(Name, Immediate, function, buffers, parameters, arguments)                           \
  CUMPI_COUNTED(Name, of_comm(comm), (CUMPI_LIST parameters, MPI_Comm comm),                             \
                function(call, CUMPI_LIST arguments, comm, nullptr))                                     \
  CUMPI_COUNTED(Immediate, of_comm(comm), (CUMPI_LIST parameters, MPI_Comm comm, MPI_Request * request), \
                function(call, CUMPI_LIST arguments, comm, required(call, "request", request)))          \
  CUMPI_PERSISTENT(Name, buffers, parameters, arguments)

// A side is a buffer with one count (SAME), a count for each rank (EACH), or also a type for each (MIXED, NEAR).
#define CUMPI_SAME(side) side, CUMPI_COUNT side##_count, MPI_Datatype side##_type
#define CUMPI_EACH(side) \
  side, const CUMPI_COUNT *side##_count, const CUMPI_DISPLACEMENT *side##_at, MPI_Datatype side##_type
#define CUMPI_MIXED(side) \
  side, const CUMPI_COUNT *side##_count, const CUMPI_DISPLACEMENT *side##_at, const MPI_Datatype *side##_type
#define CUMPI_NEAR(side) \
  side, const CUMPI_COUNT *side##_count, const MPI_Aint *side##_at, const MPI_Datatype *side##_type
#define CUMPI_PASS_SAME(side) side, side##_count, side##_type
#define CUMPI_PASS_EACH(side) side, side##_count, side##_at, side##_type
#define CUMPI_PASS_MIXED CUMPI_PASS_EACH
#define CUMPI_PASS_NEAR CUMPI_PASS_EACH

#define CUMPI_WITH_ROOT(Name, Immediate, function, sent, received)                   \
  CUMPI_FORMS(Name, Immediate, function, (in, out),                                  \
              (const void* CUMPI_##sent(in), void* CUMPI_##received(out), int root), \
              (CUMPI_PASS_##sent(in), CUMPI_PASS_##received(out), root))
#define CUMPI_MUTUAL(Name, Immediate, function, sent, received)                                                  \
  CUMPI_FORMS(Name, Immediate, function, (in, out), (const void* CUMPI_##sent(in), void* CUMPI_##received(out)), \
              (CUMPI_PASS_##sent(in), CUMPI_PASS_##received(out)))
#define CUMPI_REDUCING(Name, Immediate, function, Counts) \
  CUMPI_FORMS(Name, Immediate, function, (in, out),       \
              (const void* in, void* out, Counts count, MPI_Datatype type, MPI_Op op), (in, out, count, type, op))

CUMPI_FORMS(Bcast, Ibcast, bcast, (data), (void* CUMPI_SAME(data), int root), (CUMPI_PASS_SAME(data), root))
CUMPI_WITH_ROOT(Gather, Igather, gather, SAME, SAME)
CUMPI_WITH_ROOT(Gatherv, Igatherv, gatherv, SAME, EACH)
CUMPI_WITH_ROOT(Scatter, Iscatter, scatter, SAME, SAME)
CUMPI_WITH_ROOT(Scatterv, Iscatterv, scatterv, EACH, SAME)
CUMPI_MUTUAL(Allgather, Iallgather, allgather, SAME, SAME)
CUMPI_MUTUAL(Allgatherv, Iallgatherv, allgatherv, SAME, EACH)
CUMPI_MUTUAL(Alltoall, Ialltoall, alltoall, SAME, SAME)
CUMPI_MUTUAL(Alltoallv, Ialltoallv, alltoallv, EACH, EACH)
CUMPI_MUTUAL(Alltoallw, Ialltoallw, alltoallw, MIXED, MIXED)
CUMPI_MUTUAL(Neighbor_allgather, Ineighbor_allgather, neighbor_allgather, SAME, SAME)
CUMPI_MUTUAL(Neighbor_allgatherv, Ineighbor_allgatherv, neighbor_allgatherv, SAME, EACH)
CUMPI_MUTUAL(Neighbor_alltoall, Ineighbor_alltoall, neighbor_alltoall, SAME, SAME)
CUMPI_MUTUAL(Neighbor_alltoallv, Ineighbor_alltoallv, neighbor_alltoallv, EACH, EACH)
CUMPI_MUTUAL(Neighbor_alltoallw, Ineighbor_alltoallw, neighbor_alltoallw, NEAR, NEAR)

CUMPI_FORMS(Reduce, Ireduce, reduce, (in, out),
            (const void* in, void* out, CUMPI_COUNT count, MPI_Datatype type, MPI_Op op, int root),
            (in, out, count, type, op, root))
CUMPI_REDUCING(Allreduce, Iallreduce, allreduce, CUMPI_COUNT)
CUMPI_REDUCING(Reduce_scatter, Ireduce_scatter, reduce_scatter, const CUMPI_COUNT*)
CUMPI_REDUCING(Reduce_scatter_block, Ireduce_scatter_block, reduce_scatter_block, CUMPI_COUNT)
CUMPI_REDUCING(Scan, Iscan, scan, CUMPI_COUNT)
CUMPI_REDUCING(Exscan, Iexscan, exscan, CUMPI_COUNT)
CUMPI_COUNTED(Reduce_local, of_world(), (const void* in, void* inout, CUMPI_COUNT count, MPI_Datatype type, MPI_Op op),
              reduce_local(call, in, inout, count, type, op))

#undef CUMPI_PERSISTENT
#undef CUMPI_FORMS
#undef CUMPI_SAME
#undef CUMPI_EACH
#undef CUMPI_MIXED
#undef CUMPI_NEAR
#undef CUMPI_PASS_SAME
#undef CUMPI_PASS_EACH
#undef CUMPI_PASS_MIXED
#undef CUMPI_PASS_NEAR
#undef CUMPI_WITH_ROOT
#undef CUMPI_MUTUAL
#undef CUMPI_REDUCING
