module example.com/device

go 1.26.0

require github.com/hone/hone v0.0.0

require golang.org/x/sys v0.51.0 // indirect

// A module of your own requires a release instead.
replace github.com/hone/hone => ../..
