// Package charset knows text encodings by their names in Python.
package charset

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
)

// Find finds an encoding by one of its names in Python. UTF-8 passes every
// byte through, so that an edit keeps those that are not valid.
func Find(name string) (encoding.Encoding, error) {
	if name == "utf-8" {
		return encoding.Nop, nil
	}
	separators := strings.NewReplacer("-", "", "_", "", " ", "")
	key := separators.Replace(strings.ToLower(name))
	switch key {
	case "utf8", "ascii", "usascii":
		return encoding.Nop, nil
	case "utf8sig":
		return unicode.UTF8BOM, nil
	case "utf16":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	case "utf16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), nil
	case "utf16be":
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	case "latin1", "latin", "l1":
		return charmap.ISO8859_1, nil
	case "gbk", "gb2312", "cp936":
		return simplifiedchinese.GBK, nil
	case "gb18030":
		return simplifiedchinese.GB18030, nil
	case "latin2":
		return charmap.ISO8859_2, nil
	case "latin9":
		return charmap.ISO8859_15, nil
	}
	codePages := strings.NewReplacer("windows", "cp", "ibmcodepage", "cp")
	for _, candidate := range charmap.All {
		if codePages.Replace(separators.Replace(strings.ToLower(fmt.Sprint(candidate)))) == codePages.Replace(key) {
			return candidate, nil
		}
	}
	return nil, fmt.Errorf(
		"the encoding %q is not supported; utf-8, utf-16, gbk and single-byte ones such as latin-1 are", name)
}
