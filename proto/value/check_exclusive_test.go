package value

import "testing"

func TestAClashIsWordedWithItsWholeGroup(t *testing.T) {
	type args struct {
		A string `arg:"a" exclusive:"one"`
		B string `arg:"b" exclusive:"one"`
		C string `arg:"c" exclusive:"one"`
	}
	_, faults := SchemaOf[args]().Check("own", NewMap(2).Set("c", Text("x")).Set("a", Text("y")))
	if len(faults) != 1 || faults[0].Customary != "parameters are mutually exclusive: a|b|c" {
		t.Errorf("got %+v", faults)
	}
}
