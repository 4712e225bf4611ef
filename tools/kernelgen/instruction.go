package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// unit is what an AArch64 instruction needs of an in-order core.
type unit int

const (
	integerOp unit = iota
	integerMultiply
	branch
	// integerAccess is a load or a store of a general register, or a prefetch.
	integerAccess
	// halfLoad loads at most 64 bits of a vector, and wholeAccess loads or stores whole vectors.
	halfLoad
	wholeAccess
	// insert moves a general register into a part of a vector.
	insert
	vectorMultiply
	vectorFloat
	vectorLogic
)

func (u unit) accessesMemory() bool { return u >= integerAccess && u <= wholeAccess }
func (u unit) computesVector() bool { return u >= vectorMultiply }

// transfers reports whether the unit moves data into or out of the vector registers.
func (u unit) transfers() bool { return u >= halfLoad && u <= insert }

// register numbers the general registers from 0, the vectors from firstVector, and then the flags.
type register int

const (
	firstVector register = 32
	flags       register = 64
)

// instruction is a line of AArch64 assembly, with what it reads and writes.
type instruction struct {
	text string
	unit unit
	// addresses are the registers that make up a memory operand, and operands the others that it reads.
	addresses, operands, results []register
	// accumulates says that the result is also read, and advances that the first of the addresses is also written.
	accumulates, advances, stores bool
	// target is where a branch leads.
	target label
}

// form describes a mnemonic.
type form struct {
	unit unit
	// readsOnly says that the last operand is no result.
	readsOnly, accumulates, setsFlags bool
}

// forms has Go's mnemonics in upper case, and those of words in lower case.
var forms = map[string]form{
	"NOOP": {readsOnly: true}, "ADD": {}, "SUB": {}, "ORR": {}, "MOVD": {}, "MOVW": {}, "MOVWU": {},
	"SUBS": {setsFlags: true}, "CMP": {readsOnly: true, setsFlags: true}, "MUL": {unit: integerMultiply},
	"CBZ": {unit: branch, readsOnly: true}, "BEQ": {unit: branch}, "BNE": {unit: branch}, "BLT": {unit: branch},
	"BLE": {unit: branch}, "BGE": {unit: branch},
	"PRFM": {unit: integerAccess, readsOnly: true}, "prfm": {unit: integerAccess, readsOnly: true},
	"FMOVS": {unit: halfLoad}, "FMOVD": {unit: halfLoad}, "VLD1.P": {unit: halfLoad},
	"FMOVQ": {unit: wholeAccess}, "FLDPQ": {unit: wholeAccess}, "FSTPQ": {unit: wholeAccess},
	"ldr": {unit: wholeAccess}, "str": {unit: wholeAccess},
	"ins":   {unit: insert, accumulates: true},
	"VFMLA": {unit: vectorMultiply, accumulates: true}, "fmla": {unit: vectorMultiply, accumulates: true},
	"fmul": {unit: vectorMultiply},
	"fadd": {unit: vectorFloat}, "fmin": {unit: vectorFloat}, "fmax": {unit: vectorFloat},
	"fcmgt": {unit: vectorLogic}, "VAND": {unit: vectorLogic}, "VMOV": {unit: vectorLogic},
}

var (
	// operandPattern matches up to the next comma outside brackets.
	operandPattern  = regexp.MustCompile(`(?:\(.*?\)|\[.*?\]|[^,])+`)
	registerPattern = regexp.MustCompile(`\b([RxwFVvq])(\d+)\b`)
	memoryPattern   = regexp.MustCompile(`^[^$]*(\(R|\[x)\d`)
)

func registersIn(operand string) (list []register) {
	for _, match := range registerPattern.FindAllStringSubmatch(operand, -1) {
		number, _ := strconv.Atoi(match[2]) // the pattern has only digits
		if strings.ContainsAny(match[1], "FVvq") {
			number += int(firstVector)
		}
		list = append(list, register(number))
	}
	return list
}

// splitLine returns a line's mnemonic, and its operands with the destination last.
func splitLine(line string) (mnemonic string, operands []string) {
	_, comment, isWord := strings.Cut(line, "// ")
	if isWord {
		line = comment
	}
	mnemonic, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	operands = operandPattern.FindAllString(rest, -1)
	if isWord && mnemonic != "str" {
		operands = append(operands[1:], operands[0])
	}
	return mnemonic, operands
}

// parseInstruction fails on a label, and on a mnemonic that forms lacks.
func parseInstruction(line string) (instruction, bool) {
	mnemonic, operands := splitLine(line)
	f, known := forms[mnemonic]
	in := instruction{text: line, unit: f.unit, accumulates: f.accumulates, advances: mnemonic == "VLD1.P"}
	// "ADD a, b" adds to b.
	readsResult := len(operands) == 2 && slices.Contains([]string{"ADD", "SUB", "SUBS", "MUL"}, mnemonic)
	for i, operand := range operands {
		registers, isLast := registersIn(operand), i == len(operands)-1
		switch {
		case isLast && f.unit == branch:
			in.target = label(strings.TrimSpace(operand))
		case memoryPattern.MatchString(operand):
			in.addresses, in.stores = registers, isLast
			in.unit = max(in.unit, integerAccess)
		case isLast && !f.readsOnly:
			in.results = registers
		default:
			in.operands = append(in.operands, registers...)
		}
	}
	if readsResult {
		in.operands = append(in.operands, in.results...)
	}
	if f.setsFlags {
		in.results = append(in.results, flags)
	}
	if f.unit == branch && !f.readsOnly {
		in.operands = append(in.operands, flags)
	}
	return in, known
}
