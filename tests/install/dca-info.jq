# What must hold of `dca-info --json` under `ulimit -Sl 64`, on any machine.
def verdict: .usable == "yes" or ((.usable | IN("no", "unknown")) and .why != "");

.version == $version
and .mock.usable == "yes"
and (.rdma | verdict)
and (.rdma.usable == "yes") == (.devices | length > 0)
and all(.devices[] | .verbs, .hns, .type_1_windows, .type_2_windows; verdict)
and all(.devices[] | .in_order, .unsignaled, .srq, .rnr; verdict)
and .memory.memlock_limit == 65536
and .memory.system_page_size == $page_size
and all(.memory.hugetlb[]; .page_size > $page_size and .free <= .total)
