package execstream

// These stand in a call's module to act on its polled job. No task can name them.
const (
	// AwaitJob answers with the job's result, once it has one.
	AwaitJob = "internal-await-job"
	// EndJob ends the job if it still runs, removes its file, and returns that file's path as results_file.
	EndJob = "internal-end-job"
)
