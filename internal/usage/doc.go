// Package usage reads a request's actual cost from its response, as the bytes go by.
//
// # Sources
//
//	json:usage.total_tokens                       a number in the body
//	json:usage.input_tokens+usage.output_tokens   a sum
//	header:X-Cost                                 a header or a trailer; the trailer wins
//	header:X-Input+X-Output                       a sum
//	bytes                                         the size of the body as it is sent
//
// A path is the names of nested objects, joined by dots. Names are matched exactly, and a path
// does not enter an array. Each term of a sum takes its last value. A term that never appears
// counts 0, and if none appears there is no figure.
//
// A value is a number, or a string that holds only a number. A fraction is rounded up, and
// neither a value nor a sum exceeds [MaxFigure]. Anything else, such as null or a negative
// number, is passed over, and leaves the term's earlier value in place.
//
// # Bodies
//
// A body is a JSON object, an array of objects, a sequence of objects (NDJSON), or server-sent
// events whose data is JSON. Paths start at each of those objects. In server-sent events, and
// in a body whose Content-Type names NDJSON or JSON Lines, they also start at the object's
// member "message" or "response", where Anthropic and OpenAI put the whole response. They start
// nowhere else, so a model's text and the arguments of its tool calls never pass for usage.
// One source therefore serves for both the plain and the streamed response:
//
//	OpenAI      json:usage.total_tokens
//	Anthropic   json:usage.input_tokens+usage.output_tokens
//	Gemini      json:usageMetadata.totalTokenCount
//	Ollama      json:prompt_eval_count+eval_count
//
// Anthropic reports cached input apart, in usage.cache_creation_input_tokens and
// usage.cache_read_input_tokens. A stream of OpenAI's chat completions has usage only if the
// request sets stream_options.include_usage.
//
// A response that breaks off yields the values that had arrived whole. They may be less than
// the request has cost: Anthropic sends the input tokens first, and the output tokens last.
// [Reader.SawLastEvent] tells such a stream from one whose client left only after its last event.
//
// # Bounds
//
// A [Reader] holds under 1 KiB, whatever the size of the body or of an event. A body may have
// one Content-Encoding of gzip, deflate, zstd or br. Decoding adds about 100 KiB for gzip and
// deflate. For zstd and br it adds the window that the upstream chose, which is at most 8 MiB
// and 16 MiB. Decoding stops, and there is no figure, once the content exceeds 128 MiB plus 100
// times the compressed bytes. There is none for any other encoding either.
package usage
