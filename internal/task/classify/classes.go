package classify

import (
	"slices"
	"strconv"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// byNumeral returns the class that each whole number labels, or NoClass. It is nil unless all labels are such numbers,
// and some lies beyond the head, so that they cannot be taken for places in it.
func byNumeral(c task.ClassSet) []int {
	var classes []int
	for class, label := range c.Labels {
		number, err := strconv.ParseUint(label, 10, 16)
		if err != nil {
			return nil
		}
		for len(classes) <= int(number) {
			classes = append(classes, feed.NoClass)
		}
		classes[number] = class
	}
	if len(classes) <= c.Count {
		return nil
	}
	return classes
}

// planForNumbers plans for data that has counts samples of each class index. Numbers beyond the head call for a new
// one only if each is used more than once: a stray one is a mistake, which binding to the kept head then names.
func planForNumbers(c task.ClassSet, choice task.HeadChoice, counts []int) (task.HeadPlan, error) {
	outgrown := len(counts) > c.Count
	needsNewHead := c.Count == 0 || outgrown && slices.Min(counts) > 1
	if choice == task.Auto && needsNewHead {
		choice = task.Replace
	}
	firstNew := 0
	switch {
	case choice == task.Extend && outgrown:
		firstNew = c.Count
	case choice != task.Replace:
		return task.HeadPlan{Choice: task.Keep, Labels: c.Labels}, nil
	}
	if empty := slices.Index(counts[firstNew:], 0); empty >= 0 {
		return task.HeadPlan{}, setting.Errorf("the data has class indices up to %d, but no sample of class %d: "+
			"number the classes from 0, or list them with %v", len(counts)-1, firstNew+empty, setting.Config("Classes"))
	}
	if choice == task.Replace {
		return task.Replacement(len(counts), nil)
	}
	var labels []string
	if c.Labels != nil {
		labels = slices.Concat(c.Labels, task.ClassSet{Count: len(counts)}.Names()[c.Count:])
	}
	return c.Extension(len(counts)-c.Count, labels)
}

// checkPlan refuses a new head that has nothing to tell apart.
func checkPlan(plan task.HeadPlan) error {
	if plan.Choice == task.Replace && len(plan.Rows) < 2 {
		return setting.Errorf("a head cannot be replaced with one class, as it would always answer that: "+
			"add another class, or pass %v to keep the old ones", headSetting(task.Extend))
	}
	return nil
}

func headSetting(choice task.HeadChoice) setting.Setting {
	return setting.Config("Head", string(choice))
}
