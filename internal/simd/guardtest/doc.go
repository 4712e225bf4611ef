// Package guardtest gives the tests of kernels memory in which an overrun faults.
package guardtest
