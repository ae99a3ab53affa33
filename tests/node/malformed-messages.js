// Malformed JSON-RPC messages, shared by the tests of both transports.

const formatCall = (json) => `"method":"tools/call","params":{"name":"web_fetch","arguments":{"url":${json}}}`

/** @type {[message: string | Buffer, id: string | number | null, code: number, errorMessage: RegExp][]} */
export const MALFORMED_MESSAGES = [
  ['not JSON', null, -32700, /invalid JSON/],
  [`{"jsonrpc":"2.0","id":2,${formatCall('"\\ud83d"')}}`, 2, -32700, /surrogate/],
  [`{${formatCall('"a\\udc00"')},"id":"three","jsonrpc":"2.0"}`, 'three', -32700, /surrogate/],
  [Buffer.from(`{${formatCall('"\xe9"')},"id":4,"jsonrpc":"2.0"}`, 'latin1'), 4, -32700, /UTF-8/],
  ['{"jsonrpc":"2.0","id":5,"method":"tools/ca', 5, -32700, /EOF/],
  [`{${formatCall('NaN')},"jsonrpc":"2.0","id":6}`, 6, -32700, /invalid JSON/],
  [`{${formatCall('['.repeat(500) + ']'.repeat(500))},"id":7,"jsonrpc":"2.0"}`, 7, -32700, /recursion/],
  ['{"params":{"a":1,"id":99}', null, -32700, /EOF/],
  ['[{"jsonrpc":"2.0","id":8,"method":"ping"}]', null, -32600, /batches/],
  ['42', null, -32600, /invalid request/],
  ['{"jsonrpc":"1.0","id":9,"method":"ping"}', 9, -32600, /`jsonrpc`/],
  ['{"jsonrpc":"2.0","id":10,"method":5}', 10, -32600, /`method`/],
  ['{"jsonrpc":"2.0","id":11}', 11, -32600, /`method`/],
  ['{"jsonrpc":"2.0","id":null,"method":"ping"}', null, -32600, /`id`/],
  ['{"jsonrpc":"2.0","id":12,"method":"tools/call","params":"x"}', 12, -32600, /`params`/],
  ['{"jsonrpc":"2.0","id":13,"method":"tools/call","params":{"name":"web_fetch","arguments":"x"}}', 13, -32602, /invalid parameters for tools\/call/],
]
