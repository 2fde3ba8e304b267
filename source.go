// Package muster carries the part of muster's source that a plugin's author needs. It is not a stable API.
//
// It stands at the top of the module because go:embed reaches only downwards.
package muster

import "embed"

// Source holds the SDK, sdktest with the engine behind it, the executor that sdktest.LocalExecutor builds, and the
// schemas of the wire protocol. A pattern cannot leave out tests, so whoever reads it must.
// The tests of pluginhost/kit fail when a package is missing.
//
//go:embed LICENSE go.mod go.sum
//go:embed plugins/internal/*/*.go plugins/sdk/*.go plugins/sdk/*/*.go
//go:embed proto/*/*.go proto/*/*/*.go
//go:embed proto/muster/api/v1/*.go proto/muster/executor/v1/*.go proto/muster/plugin/v1/* proto/muster/value/v1/*
//go:embed proto/muster/executor/v1/executor.proto
//go:embed executor/*.go executor/*/*.go executor/*/*/*.go executor/*/*/*/*.go
//go:embed executor/internal/warm/python/*.py executor/internal/warm/python/*/*.py executor/modules/packages/*.py
//go:embed controlplane/testhost/*.go controlplane/internal/runner/*.go controlplane/internal/release/*.go
//go:embed controlplane/internal/compile/catalog/*.go controlplane/internal/compile/playbook/*.go
//go:embed controlplane/internal/compile/project/*.go
//go:embed controlplane/internal/engine/*.go controlplane/internal/engine/actions/*.go
//go:embed controlplane/internal/engine/calls/*.go controlplane/internal/engine/factcache/*.go
//go:embed controlplane/internal/engine/lookups/*.go controlplane/internal/engine/task/*.go
//go:embed controlplane/internal/engine/transport/*.go controlplane/internal/engine/vars/*.go
//go:embed controlplane/internal/engine/transport/sshagent/*.go controlplane/internal/external/secretstore/*.go
//go:embed controlplane/internal/lang/*/*.go controlplane/internal/lang/*/*/*.go
//go:embed controlplane/internal/pluginhost/*.go controlplane/internal/pluginhost/bundle/*.go
//go:embed controlplane/internal/pluginhost/bridge/*.go controlplane/internal/pluginhost/bridge/*.py
//go:embed controlplane/internal/report/event/*.go controlplane/internal/report/rolloutview/*.go
var Source embed.FS
