// Package bodyfield finds a key, such as the name at a login, in the body of a request.
//
// Frameworks differ in how they read a body, and the limiter does not know which one stands
// behind it. So that padding or repeating a field buys no quota, [Find] returns every
// value that a common framework might take for the field, and the caller charges each of them.
//
// Many frameworks put forms and JSON into one set of parameters, so it reads both. The form name
// user[email] is the path user.email.
//
//   - In a form, urlencoded or multipart, it finds each repeat of the name, in any case and
//     with any escapes. It also finds it after a semicolon, with an index (name[], name[0]),
//     and with the dots, spaces and brackets that PHP turns into underscores.
//   - In JSON it finds each repeat of the name and of its parents, in any case and with any
//     escapes. A number, true or false is a value, and an array stands for its elements.
//     JSON is read whatever the Content-Type says, and may start with a byte order mark.
//   - A body may have one Content-Encoding of gzip, deflate, zstd or br. A form is then also
//     read as it was sent, since many servers ignore that header.
//
// Values that [Normalize] makes equal count as one, and one that it makes empty is left out.
// A readable body without the field has no values.
//
// A body is unreadable, and has no values, if
//
//   - it or its content has more than [MaxBytes], or it has more than [MaxValues] values;
//   - it has over 10,000 fields of a form, or repeats a JSON field that often;
//   - it is malformed, or is neither a form nor JSON;
//   - its charset is not UTF-8, unless that is ASCII or Latin-1 and the values are ASCII;
//   - a value is not UTF-8, is a JSON object, or lies in more than 4 arrays; or
//   - it is multipart and is compressed, has over 1000 parts, or has a part that parsers may
//     read in different ways.
//
// The caller must treat an unreadable body strictly, for the server may still find a value in it.
// If a request repeats Content-Type or Content-Encoding, the caller joins the values with commas,
// which makes the body unreadable. Many frameworks also take a form's field from the URL, and
// [Query] finds it there.
package bodyfield
