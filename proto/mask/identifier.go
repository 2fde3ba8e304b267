package mask

import (
	"slices"
	"strings"
)

// isIdentifier reports whether text is a host name, a mail address, an ARN, a distinguished
// name or a public key. Others of its kind share all of it but what looks random.
func isIdentifier(text string) bool {
	return isHostName(text) || isResourceName(text) || isDistinguishedName(text) || isPublicKey(text)
}

func isHostName(text string) bool {
	const fewestDots = 2
	return strings.Count(text, ".") >= fewestDots && isLaidOutAsLocation(text) &&
		isMadeOf(withoutPort(text), digits+"abcdefghijklmnopqrstuvwxyz.-_@/")
}

func isResourceName(text string) bool {
	return (strings.HasPrefix(text, "arn:") || strings.HasPrefix(text, "urn:")) && !strings.ContainsAny(text, " \r\n")
}

func isDistinguishedName(text string) bool {
	if !strings.Contains(text, ",") || strings.ContainsAny(text, ";\r\n") {
		return false
	}
	attributes := []string{"cn", "dc", "ou", "o", "c", "l", "st", "uid"}
	for field := range strings.SplitSeq(text, ",") {
		attribute, _, found := strings.Cut(field, "=")
		if !found || !slices.Contains(attributes, strings.ToLower(strings.TrimSpace(attribute))) {
			return false
		}
	}
	return true
}

const keyStart = "AAAA"

func isPublicKey(text string) bool {
	kind, key, _ := strings.Cut(text, " ")
	return strings.HasPrefix(key, keyStart) && !strings.ContainsAny(text, "\r\n") && !strings.Contains(kind, "=") &&
		(strings.Contains(kind, "ssh-") || strings.Contains(kind, "ecdsa-"))
}

// withoutKeyHeader takes off the start of an SSH key's base64, which spells its
// kind and its size. The header ends with a length, whose zeros are a run of A.
func withoutKeyHeader(field string) string {
	const longestHeader, lengthSize = 56, 7
	if !strings.HasPrefix(field, keyStart) {
		return field
	}
	length := strings.LastIndex(field[:min(len(field), longestHeader)], "AAA")
	if length < len(keyStart) {
		return field
	}
	return field[min(len(field), length+lengthSize):]
}

// LooksLikeToken reports whether a key of a map is too random to be a name that somebody chose.
func LooksLikeToken(key string) bool {
	const shortest, fewestChanges = 16, 5
	changes := 0
	for i := 1; i < len(key); i++ {
		if isAlphanumeric(key[i-1]) && isAlphanumeric(key[i]) && isDigit(key[i-1]) != isDigit(key[i]) {
			changes++
		}
	}
	return len(key) >= shortest && changes >= fewestChanges && looksRandom(key) &&
		labelsOf(key, "-_./:") == nil && !isIdentifier(key)
}
