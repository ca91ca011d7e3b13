export interface RemoteFile {
  path: string;
  size: number;
  /** In milliseconds since 1970. */
  modified: number;
  /** Changes when the file does. */
  stamp: string;
}

/** Files on S3 or an SFTP server. A path is the part of a URL after the host. */
export interface Remote {
  /** The files in a folder, and with `deep` those below it too. */
  list(folder: string, deep: boolean): Promise<RemoteFile[]>;
  /** Returns false if there is no such file. */
  download(path: string, to: string): Promise<boolean>;
  /** The file appears whole or not at all. */
  upload(from: string, path: string): Promise<void>;
  remove(path: string): Promise<void>;
  close(): Promise<void>;
}
