// Package faultdisk runs a process whose writes to files can be made to hang, as on a stalled volume,
// or to fail, as on a full one.
//
// Stalling needs Linux 5.5, and no privileges: a seccomp filter makes the kernel ask the test before each
// pwrite of that process. Sockets, pipes and so the process's log are written by other system calls.
package faultdisk
