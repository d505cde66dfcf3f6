{
  global: PyInit__core; GetPjrtApi;
  local: *;
};
