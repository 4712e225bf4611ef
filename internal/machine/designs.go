package machine

import "fmt"

// design identifies an ARM core by two fields of its main ID register.
type design struct{ implementer, part int }

const (
	arm      = 0x41
	qualcomm = 0x51
)

// designs lists the cores of common boards. Qualcomm's little cores are Arm's under another number.
var designs = [...]struct {
	design
	name    string
	inOrder bool
	// clusterKiB is the usual size of the last cache, which all cores share. Many boards do not state it.
	clusterKiB int
}{
	{design{arm, 0xc05}, "Cortex-A5", true, 128},
	{design{arm, 0xc07}, "Cortex-A7", true, 256},
	{design{arm, 0xc08}, "Cortex-A8", true, 256},
	{design{arm, 0xc09}, "Cortex-A9", false, 512},
	{design{arm, 0xc0e}, "Cortex-A17", false, 1024},
	{design{arm, 0xc0f}, "Cortex-A15", false, 1024},
	{design{arm, 0xd03}, "Cortex-A53", true, 512},
	{design{arm, 0xd04}, "Cortex-A35", true, 512},
	{design{arm, 0xd05}, "Cortex-A55", true, 512},
	{design{arm, 0xd07}, "Cortex-A57", false, 2048},
	{design{arm, 0xd08}, "Cortex-A72", false, 1024},
	{design{arm, 0xd09}, "Cortex-A73", false, 1024},
	{design{arm, 0xd0a}, "Cortex-A75", false, 0},
	{design{arm, 0xd0b}, "Cortex-A76", false, 0},
	{design{arm, 0xd0c}, "Neoverse N1", false, 0},
	{design{arm, 0xd0d}, "Cortex-A77", false, 0},
	{design{arm, 0xd41}, "Cortex-A78", false, 0},
	{design{arm, 0xd42}, "Cortex-A78AE", false, 0},
	{design{arm, 0xd46}, "Cortex-A510", true, 0},
	{design{arm, 0xd47}, "Cortex-A710", false, 0},
	{design{arm, 0xd80}, "Cortex-A520", true, 0},
	{design{arm, 0xd81}, "Cortex-A720", false, 0},
	{design{qualcomm, 0x801}, "Cortex-A53", true, 512},
	{design{qualcomm, 0x803}, "Cortex-A55", true, 512},
	{design{qualcomm, 0x805}, "Cortex-A55", true, 512},
}

// core returns a core of the design, with no number.
func (d design) core() Core {
	for i := range designs {
		if known := &designs[i]; known.design == d {
			return Core{Name: known.name, InOrder: known.inOrder, clusterKiB: known.clusterKiB}
		}
	}
	return Core{Name: fmt.Sprintf("ARM implementer %#x part %#x", d.implementer, d.part)}
}
