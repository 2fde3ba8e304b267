package store

// maxPageSize keeps a reply well under gRPC's limit on a message.
const maxPageSize = 1000

// PageSize is the number of rows to return to a client that asked for size.
func PageSize(size uint32) int {
	if size == 0 {
		return maxPageSize
	}
	return int(min(size, maxPageSize))
}
