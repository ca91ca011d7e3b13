/** It stands apart from the connection's settings, which load TLS. */
export const isPostgresUrl = (location: string): boolean => /^postgres(ql)?(\+\w+)?:\/\//i.test(location);
