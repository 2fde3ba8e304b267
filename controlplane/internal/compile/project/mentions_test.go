package project

import "testing"

func TestWhichTextsCompareAccessTimes(t *testing.T) {
	for text, want := range map[string]bool{
		"age_stamp: atime":                                  true,
		`access_time: "202001010000.00"`:                    true,
		"file: path=/a access_time={{ then }}":              true,
		"access_time: preserve\naccess_time: '{{ then }}'":  true,
		"opts: noatime,relatime":                            false,
		"access_time: preserve\naccess_time_format: '%Y%m'": false,
		`{"access_time": "now"}`:                            false,
	} {
		if got := comparesAccessTimes(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
