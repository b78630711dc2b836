/* The HotSpot JVM. */
#include "runtimes/runtime.h"

static const LockRule hotspot_rules[] = {
    LOCKS("ObjectMonitor::enter|ObjectMonitor::EnterI|ObjectMonitor::ReenterI|ObjectMonitor::exit|"
          "ObjectMonitor::ExitEpilog",
          "jvm", KIND_MUTEX, PER_THREAD, .name = "Java monitors (synchronized)"),
    LOCKS("ObjectMonitor::wait|JVM_MonitorWait", "jvm", KIND_CONDVAR, PER_THREAD,
          .name = "Java Object.wait"),
    LOCKS("Parker::park|Parker::unpark|Unsafe_Park", "jvm", KIND_CONDVAR, PER_THREAD,
          .name = "Java LockSupport.park"),
    {0},
};

const Runtime runtime_hotspot = {
    .name = "jvm",
    .rules = hotspot_rules,
    .modules = "libjvm.so",
    .caveat =
        "This is a JVM. A futex trace shows how long threads wait to enter synchronized blocks, "
        "but "
        "not the object or the Java frames, and java.util.concurrent locks look like idle waits. "
        "Flight Recorder's monitor and park events show those.",
};
