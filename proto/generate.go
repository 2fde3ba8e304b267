// Package proto holds, in its subdirectories, all that two of muster's processes must agree on.
package proto

//go:generate go run -C .. github.com/bufbuild/buf/cmd/buf@v1.75.0 generate
