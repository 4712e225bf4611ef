// Package tests holds the tests that cross packages: ops against a reference, the API and the command
// from end to end, and real models against other tools.
package tests
