//go:build !purego

#include "textflag.h"

// Version 0.7.1 encodes VSETVLI alike, but has no TA and MA. It takes them for an illegal type, which has no elements.
TEXT ·vectorLanes(SB), NOSPLIT, $0-8
	VSETVLI X0, E32, M1, TA, MA, X5
	MOV X5, ret+0(FP)
	RET
