package value

import (
	"fmt"
	"testing"
)

type sampleArgs struct {
	Dest  string `arg:"dest,required,path" alias:"path"`
	State string `arg:"state" default:"up" choices:"up,yes"`
	Ports []int  `arg:"ports" exclusive:"where"`
	All   bool   `arg:"all" exclusive:"where"`
	PIN   int    `arg:"pin,secret"`
}

func TestDecode(t *testing.T) {
	for args, want := range map[string]string{
		`{"path": "a", "ports": "1,2"}`:             "{/a up [1 2] false 0}",
		`{"dest": 1, "state": true, "all": "on"}`:   "{/1 yes [] true 0}",
		`{"dest": null}`:                            `m needs the argument "dest"`,
		`{"dets": "a"}`:                             `m has no argument "dets"; did you mean "dest"?`,
		`{"dest": "a", "state": "yse"}`:             `m: "state" must be one of up, yes, not 'yse'; did you mean "yes"?`,
		`{"dest": "a", "pin": "hunter2"}`:           `m: "pin" must be an integer, not text`,
		`{"dest": "a", "ports": [1], "all": false}`: `m: "ports" and "all" are mutually exclusive; remove one of them`,
	} {
		parsed, _ := ParseJSON([]byte(args))
		decoded, err := Decode[sampleArgs]("m", parsed.(*Map), func(path string) string { return "/" + path })
		got := fmt.Sprint(decoded)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}

type template struct{}

func (template) Kind() Kind { return KindOpaque }

func TestCheckLetsTemplatesThrough(t *testing.T) {
	for name, faults := range map[string]int{"pin": 0, "state": 0, "ports": 0, "nonsense": 1} {
		args := NewMap(3).Set("dest", Text("a")).Set("all", Bool(true)).Set(name, template{})
		if _, got := SchemaOf[sampleArgs]().Check("m", args); len(got) != faults {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
